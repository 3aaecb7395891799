// Rows and folds.

inline std::uint64_t mix64(std::uint64_t key) {
  key += 0x9E3779B97F4A7C15;
  key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9;
  key = (key ^ (key >> 27)) * 0x94D049BB133111EB;
  return key ^ (key >> 31);
}

inline std::uint32_t checksum(std::string_view text) {
  std::uint32_t crc = 0xFFFFFFFF;
  for (unsigned char byte : text) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320 : 0);
  }
  return ~crc;
}

// Adds a number to a hash of inputs: as a float, with the usual markers taken as NaN.
inline std::uint64_t hashed(std::uint64_t key, double number) {
  const float x = float(number);
  const bool is_missing = std::isnan(x) || x == -99 || x == -999 || x == -9999 || x == -99999;
  std::uint32_t bits = is_missing ? 0x7FC00000 : 0;
  if (!is_missing && x != 0) std::memcpy(&bits, &x, sizeof bits);
  return mix64(key ^ bits);
}

struct Variable {
  Span markers, spikes;
  const char* const* labels;  // Null for a number.
  Span label_numbers;         // For a branch that stores labels as numbers.
  const double* label_checksums;

  // What a form gets for one of the variables' values.
  double cleaned(double x) const {
    if (labels) return x >= 0 && x < label_numbers.size && x == std::floor(x) ? x : missing;
    return markers.holds(x) || spikes.holds(x) ? missing : x;
  }

  // The same for the value of its expression.
  double number(const Value& value) const {
    if (!labels) return cleaned(value.real());
    for (int code = 0; value.kind == Value::Text && code < label_numbers.size; ++code)
      if (value.text == labels[code]) return code;
    if (std::isnan(value.number) || markers.holds(value.number)) return missing;
    if (std::none_of(label_numbers.data, label_numbers.data + label_numbers.size,
                     [](double x) { return !std::isnan(x); }))
      fail("hepmva: a branch holds numbers where the model was trained on labels.");
    return label_numbers.find(value.number);
  }

  std::uint64_t added_to(std::uint64_t key, double x) const {
    return hashed(key, labels && !std::isnan(x) ? label_checksums[int(x)] : x);
  }
};

// A pointer is trusted; anything with a size must have the right one.
template <std::size_t n, class Row>
Buffer<n> row_of(const Row& values) {
  Buffer<n> x;
  if constexpr (std::is_pointer_v<Row>) {
    std::copy_n(values, n, x.data());
  } else {
    if (std::size(values) != n) fail("hepmva: give one value for each of variable_names.");
    std::copy_n(std::begin(values), n, x.data());
  }
  return x;
}

inline bool any_missing(int n, const double* x) {
  return std::any_of(x, x + n, [](double value) { return std::isnan(value); });
}

inline std::size_t n_rows(const std::vector<Values>& inputs) {
  Objects objects;
  for (const Values& input : inputs) objects.with(input);
  return objects.size;
}

template <std::size_t n>
auto rows_of(const Variable* variables, const std::vector<Values>& inputs) {
  std::vector<std::array<double, n>> rows(n_rows(inputs));
  for (std::size_t row = 0; row < rows.size(); ++row)
    for (std::size_t i = 0; i < n; ++i) rows[row][i] = variables[i].number(inputs[i][row]);
  return rows;
}

template <std::size_t n, class Row>
std::uint64_t row_key(const Variable* variables, const Row& values) {
  auto x = row_of<n>(values);
  std::uint64_t key = 0;
  for (std::size_t i = 0; i < n; ++i) key = variables[i].added_to(key, variables[i].cleaned(x[i]));
  return key;
}

inline std::uint64_t object_key(const Variable* variables, const std::vector<Values>& inputs,
                                std::size_t row) {
  std::uint64_t key = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = inputs[i][row];
    key = value.kind == Value::Text ? hashed(key, checksum(value.text) & 0xFFFFFF)
                                    : variables[i].added_to(key, variables[i].number(value));
  }
  return key;
}

inline std::uint64_t summed_key(const Variable* variables, const std::vector<Values>& inputs) {
  std::uint64_t key = 0;
  for (std::size_t row = n_rows(inputs); row-- > 0;) key += object_key(variables, inputs, row);
  return key;
}

inline std::uint64_t whole_bits(const Value& value) {
  const double x = value.real();
  if (value.kind == Value::Real && !(x == std::trunc(x) && std::abs(x) < value.exact_below))
    fail("hepmva: an event's key is no whole number, or may have been rounded. Give an integer.");
  return value.bits();
}

inline std::uint64_t event_key(std::initializer_list<Value> parts) {
  std::uint64_t key = 0;
  for (const Value& part : parts) {
    const std::uint64_t bits = part.kind == Value::Text ? checksum(part.text) : whole_bits(part);
    key = &part == parts.begin() ? bits : mix64(key) ^ bits;
  }
  return key;
}

inline std::size_t fold_of_number(const Value& value, std::uint64_t n_folds) {
  const std::uint64_t bits = whole_bits(value);
  return value.number < 0 ? (n_folds - value.magnitude() % n_folds) % n_folds : bits % n_folds;
}
