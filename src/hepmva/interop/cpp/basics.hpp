inline constexpr double missing = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double pi = 3.141592653589793;

using Step = void (*)(const double*, double*);

[[noreturn]] inline void fail(const char* message) { throw std::invalid_argument(message); }

struct Span {
  const double* data = nullptr;
  int size = 0;

  // The place of a value, or NaN.
  double find(double value) const {
    for (int i = 0; i < size; ++i)
      if (data[i] == value) return i;
    return missing;
  }
  bool holds(double value) const { return find(value) >= 0; }
};

// Scratch space: on the stack if it is small, since a worker thread's stack may be.
template <std::size_t n, class T = double>
class Buffer {
  static constexpr bool is_small = n <= 2048;
  std::conditional_t<is_small, std::array<T, n>, std::vector<T>> items;

 public:
  Buffer() {
    if constexpr (!is_small) items.resize(n);
  }
  T* data() { return items.data(); }
  operator T*() { return items.data(); }
};

// A product that the compiler cannot fuse with an addition, which would round differently.
inline double times(double a, double b) {
  volatile double product = a * b;
  return product;
}

inline double normal_quantile(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -infinity : p == 1 ? infinity : missing;
  if (p == 0.5) return 0;
  // Newton's method on the logarithm of the lower tail, which is concave.
  const double tail = std::min(p, 1 - p);
  double x = -std::sqrt(-2 * std::log(2 * tail));
  for (int step = 0; step < 8; ++step) {
    const double below = std::erfc(-x / std::sqrt(2.0)) / 2;
    x -= std::log(below / tail) * below * std::sqrt(2 * pi) / std::exp(-x * x / 2);
  }
  return p < 0.5 ? x : -x;
}
