// Expressions. A value is a double (NaN if missing), an exact integer, or text.

struct Value {
  enum Kind { Real, Integer, Text } kind = Real;
  double number = missing;
  std::uint64_t whole = 0;  // In two's complement. The sign is that of number.
  double exact_below = 0x1p53;  // Beyond this, its type cannot hold every whole number.
  std::string_view text;

  Value() = default;
  explicit Value(std::string_view given) : kind(Text), text(given) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  explicit Value(T given) : number(double(given)) {
    if constexpr (std::is_integral_v<T>) kind = Integer, whole = std::uint64_t(given);
    if constexpr (std::is_same_v<T, float>) exact_below = 0x1p24;
  }

  double real() const {
    if (kind == Text) fail("hepmva: a branch holds text where the model needs a number.");
    return number;
  }
  bool is_missing() const { return kind == Real && std::isnan(number); }
  bool is_true() const { return std::abs(real()) > 0; }
  Value computed() const { return kind == Text ? *this : Value(number); }
  bool has_bits() const { return kind == Integer || (real() >= -0x1p63 && number < 0x1p64); }
  std::uint64_t magnitude() const {
    if (kind == Integer) return number < 0 ? 0 - whole : whole;
    return has_bits() ? std::uint64_t(std::abs(number)) : 0;
  }
  std::uint64_t bits() const { return number < 0 ? 0 - magnitude() : magnitude(); }
};

// One item for the event, or one for each of its objects.
template <class T>
struct Many {
  bool is_list = false;
  T one{};
  std::vector<T> list;

  Many() = default;
  explicit Many(T item) : one(item) {}
  std::size_t size() const { return is_list ? list.size() : 1; }
  const T& operator[](std::size_t i) const { return is_list ? list[i] : one; }
  void add(T item) { is_list ? list.push_back(item) : void(one = item); }
  const T& single() const {
    if (is_list) fail("hepmva: a branch is a list where the model needs one value per event.");
    return one;
  }
  const std::vector<T>& items() const {
    if (!is_list) fail("hepmva: the model takes an element of a branch that is no list.");
    return list;
  }
};
using Values = Many<Value>;

// The objects that several lists share.
struct Objects {
  bool is_list = false;
  std::size_t size = 1;

  template <class T>
  Objects& with(const Many<T>& many) {
    if (!many.is_list) return *this;
    if (is_list && size != many.size()) fail("hepmva: lists that must pair up differ in length.");
    is_list = true, size = many.size();
    return *this;
  }
};

template <class Operation, class... Arguments>
Values each(Operation operation, const Arguments&... arguments) {
  Objects objects;
  (objects.with(arguments), ...);
  Values results;
  results.is_list = objects.is_list;
  for (std::size_t i = 0; i < objects.size; ++i) results.add(operation(arguments[i]...));
  return results;
}

inline Values computed(const Values& values) {
  return each([](const Value& value) { return value.computed(); }, values);
}

template <class... Arguments>
Values iteration(const Arguments&... arguments) {
  int count = 0;
  return each([&](const auto&...) { return Value(count++); }, arguments...);
}

// Branches: numbers, text, or anything with size() and [], to any depth.

template <class T, class = void>
inline constexpr bool is_list = false;
template <class T>
inline constexpr bool is_list<T, std::void_t<decltype(std::size(std::declval<const T&>()))>> =
    !std::is_convertible_v<const T&, std::string_view>;

template <class T>
auto handle(const T& item) {
  if constexpr (is_list<T>) return &item;
  else if constexpr (std::is_constructible_v<Value, const T&>) return Value(item);
  else return Value(double(item));
}

struct All {};

template <class List, class Index>
auto elements(const Many<const List*>& lists, const Index& index) {
  Many<decltype(handle((*lists.one)[0]))> found;
  if constexpr (std::is_same_v<Index, All>) {
    found.is_list = true;
    for (std::size_t i = 0; i < lists.size(); ++i)
      for (std::size_t k = 0; lists[i] && k < std::size(*lists[i]); ++k)
        found.add(handle((*lists[i])[k]));
  } else {
    const Objects objects = Objects().with(lists).with(index);
    found.is_list = objects.is_list;
    for (std::size_t i = 0; i < objects.size; ++i) {
      const double k = std::trunc(index[i].real());
      if (lists[i] && k >= 0 && k < double(std::size(*lists[i])))
        found.add(handle((*lists[i])[std::size_t(k)]));
      else
        found.add({});
    }
  }
  return found;
}

inline Values descend(Values values) { return values; }
template <class List>
Values descend(const Many<const List*>& lists) {
  return descend(elements(lists, All{}));
}
template <class T, class Index, class... Indices>
Values descend(const Many<T>& lists, const Index& index, const Indices&... indices) {
  static_assert(std::is_pointer_v<T>, "The model takes an element of a branch that is no list.");
  return descend(elements(lists, index), indices...);
}

template <class Branch, class... Indices>
Values column(const Branch& branch, Span markers, const Indices&... indices) {
  Values found = descend(Many<decltype(handle(branch))>(handle(branch)), indices...);
  if (markers.holds(found.one.number)) found.one = Value();
  for (Value& value : found.list)
    if (markers.holds(value.number)) value = Value();
  return found;
}

enum class Reducer { sum, length, most, least };

inline Values reduced(Reducer reducer, const Values& values, const Values& wanted = Values(Value(1))) {
  const Objects objects = Objects().with(values).with(wanted);
  double result = 0;
  int count = 0;
  for (std::size_t i = 0; i < objects.size; ++i) {
    if ((!objects.is_list && values[i].is_missing()) || !wanted[i].is_true()) continue;
    const double x = reducer == Reducer::length ? 1 : values[i].real();
    if (reducer == Reducer::sum || reducer == Reducer::length) result += x;
    else if (!count++ || std::isnan(x) || (reducer == Reducer::most ? x > result : x < result)) result = x;
  }
  return Values(Value(result));
}

// Operators. Logic has three values: a result is missing only if a missing operand could change it.

inline int order(const Value& a, const Value& b) {
  if (a.is_missing() || b.is_missing()) return 0;
  if (a.kind == Value::Text && b.kind == Value::Text) return a.text.compare(b.text);
  if (a.real() != b.real()) return a.number < b.number ? -1 : 1;
  const bool are_exact = a.kind == Value::Integer && b.kind == Value::Integer;
  return are_exact ? (a.whole > b.whole) - (a.whole < b.whole) : 0;
}
inline Value compared(const Value& a, const Value& b, bool result) {
  return a.is_missing() || b.is_missing() ? Value() : Value(result);
}
inline Value bitwise(const Value& a, const Value& b, std::uint64_t result) {
  return a.has_bits() && b.has_bits() ? Value(result) : Value();
}
inline Value modulo(const Value& a, const Value& b) {
  if (!a.has_bits() || !b.magnitude()) return Value();
  const std::uint64_t size = a.magnitude() % b.magnitude();
  return a.number < 0 ? Value(std::int64_t(0 - size)) : Value(size);
}
inline Value both(const Value& a, const Value& b) {
  return a.real() == 0 || b.real() == 0 ? Value(false) : compared(a, b, true);
}
inline Value either(const Value& a, const Value& b) {
  return a.is_true() || b.is_true() ? Value(true) : compared(a, b, false);
}
inline Value absolute(const Value& a) {
  return a.kind == Value::Integer ? Value(a.magnitude()) : Value(std::abs(a.real()));
}

// Functions.

inline double wrapped(double angle) {
  if (angle >= -pi && angle < pi) return angle;
  const double turned = std::fmod(angle + pi, 2 * pi);
  return (turned < 0 ? turned + 2 * pi : turned) - pi;
}

inline double mass(std::initializer_list<double> components, bool are_polar) {
  double px = 0, py = 0, pz = 0, energy = 0;
  for (const double* p = components.begin(); p != components.end(); p += 4) {
    px += are_polar ? times(p[0], std::cos(p[2])) : p[0];
    py += are_polar ? times(p[0], std::sin(p[2])) : p[1];
    pz += are_polar ? times(p[0], std::sinh(p[1])) : p[2];
    energy += are_polar ? std::hypot(p[0] * std::cosh(p[1]), p[3]) : p[3];
  }
  const double square = times(energy, energy) - times(px, px) - times(py, py) - times(pz, pz);
  return std::copysign(std::sqrt(std::abs(square)), square);
}

inline double gaus(double x, double mean = 0, double sigma = 1, double normalised = 0) {
  const double z = (x - mean) / sigma, height = normalised != 0 ? 1 / (std::sqrt(2 * pi) * sigma) : 1;
  return sigma == 0 ? 1e30 : height * std::exp(-0.5 * (z * z));
}

inline double breit_wigner(double x, double mean = 0, double width = 1) {
  return width / ((x - mean) * (x - mean) + width * width / 4) / (2 * pi);
}

inline double inverse_erf(double x) {
  return std::copysign(normal_quantile((1 - std::abs(x)) / 2), x) / std::sqrt(2.0);
}

// Not std::lgamma, which writes to a global variable.
inline double log_gamma(double x) {
  if (std::isinf(x)) return x;
  if (x <= 0 && x == std::floor(x)) return infinity;
  if (x < -100) return std::log(pi / std::abs(std::sin(pi * x))) - log_gamma(1 - x);
  if (x < 100) return std::log(std::abs(std::tgamma(x)));
  return (x - 0.5) * std::log(x) - x + std::log(2 * pi) / 2 + (1 - 1 / (30 * x * x)) / (12 * x);
}

inline double chi2_probability(double chi2, double ndf) {
  if (ndf < 1 || chi2 < 0 || std::isinf(chi2)) return 0;
  if (chi2 == 0 || std::isinf(ndf)) return 1;
  // Q(a + 1, x) = Q(a, x) + x^a exp(-x) / a!, from a = 0 or 1/2.
  const double x = chi2 / 2, last = std::trunc(ndf) / 2, first = last - std::floor(last);
  double total = first > 0 ? std::erfc(std::sqrt(x)) : 0;
  for (double a = first; a < std::min(last, 2 * x + 100); ++a)
    total += std::exp(a * std::log(x) - x - log_gamma(a + 1));
  return std::min(total, 1.0);
}
