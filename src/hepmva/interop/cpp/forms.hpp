// Links, from margins to scores.

inline void link_logistic(double* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = 1 / (1 + std::exp(-y[i]));
}
inline void link_exp(double* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = std::exp(y[i]);
}
inline void link_log(double* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = std::log(y[i]);
}
inline void link_tanh(double* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = std::tanh(y[i]);
}
inline void link_normal_quantile(double* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = normal_quantile(y[i]);
}
inline void link_float32(double* y, int n) {
  for (int i = 0; i < n; ++i) {
    volatile float rounded = float(y[i]);  // Some vectorisers drop a plain round trip.
    y[i] = rounded;
  }
}
inline void link_softmax(double* y, int n) {
  const double largest = *std::max_element(y, y + n);
  double total = 0;
  for (int i = 0; i < n; ++i) total += y[i] = std::exp(y[i] - largest);
  for (int i = 0; i < n; ++i) y[i] /= total;
}
inline void link_shares(double* y, int n) {
  double total = 0;
  for (int i = 0; i < n; ++i) total += y[i] = std::clamp(y[i], 0.0, 1.0);
  for (int i = 0; n > 1 && i < n; ++i) y[i] = total == 0 ? 1.0 / n : y[i] / total;
}

// Activations.

inline double logistic(double x) { return 0.5 + 0.5 * std::tanh(0.5 * x); }
inline double tanh(double x) { return std::tanh(x); }
inline double relu(double x) { return x > 0 ? x : 0; }
inline double silu(double x) { return x * logistic(x); }
inline double gelu(double x) { return x * logistic(1.5957691216057308 * (x + 0.044715 * x * x * x)); }
inline double soft_log(double x) { return 3 * std::asinh(x / 3); }
inline double radial(double x) { return std::exp(-0.5 * x * x); }

// Trees. A node is two integers: its bound, then its column * 2^32 + its left child. An event goes
// right if its column exceeds the bound. Column 0 never does: a leaf tests it, is its own child,
// and holds its row of values in place of a bound.

// An integer that sorts as the double does.
inline std::int64_t ordered(double x) {
  std::int64_t bits = 0;
  if (x != 0) std::memcpy(&bits, &x, sizeof bits);
  return bits < 0 ? bits ^ std::numeric_limits<std::int64_t>::max() : bits;
}

// Each input has two columns: one in which NaN goes left, and one in which it goes right.
inline void tree_columns(int n, const double* x, std::int64_t* columns) {
  using Limits = std::numeric_limits<std::int64_t>;
  columns[0] = Limits::min();
  for (int i = 0; i < n; ++i) {
    columns[1 + 2 * i] = std::isnan(x[i]) ? Limits::min() : ordered(x[i]);
    columns[2 + 2 * i] = std::isnan(x[i]) ? Limits::max() : ordered(x[i]);
  }
}

inline void set_columns(int n, const int* sources, const int* missing_left, const int* starts,
                        const double* members, const double* x, std::int64_t* columns) {
  for (int i = 0; i < n; ++i) {
    const double value = x[sources[i]];
    columns[i] = std::isnan(value)
                     ? !missing_left[i]
                     : !std::binary_search(members + starts[i], members + starts[i + 1], value);
  }
}

inline const std::int64_t* next_node(const std::int64_t* nodes, const std::int64_t* node,
                                     const std::int64_t* columns) {
  return nodes + 2 * ((node[1] & 0xFFFFFFFF) + (columns[node[1] >> 32] > node[0]));
}

// Eight trees descend together and without branches, so that their memory reads overlap.
template <int leaf_width, int width>
void add_trees(int n_trees, const int* roots, const int* outputs, const std::int64_t* nodes,
               const double* values, const std::int64_t* columns, double* y) {
  std::array<double, width> sums;
  std::copy_n(y, width, sums.begin());
  for (int first = 0; first < n_trees; first += 8) {
    const auto root = [&](int i) { return nodes + 2 * roots[std::min(first + i, n_trees - 1)]; };
    auto a = root(0), b = root(1), c = root(2), d = root(3);
    auto e = root(4), f = root(5), g = root(6), h = root(7);
    while ((a[1] | b[1] | c[1] | d[1] | e[1] | f[1] | g[1] | h[1]) >> 32) {
      a = next_node(nodes, a, columns), b = next_node(nodes, b, columns);
      c = next_node(nodes, c, columns), d = next_node(nodes, d, columns);
      e = next_node(nodes, e, columns), f = next_node(nodes, f, columns);
      g = next_node(nodes, g, columns), h = next_node(nodes, h, columns);
    }
    const std::int64_t leaves[] = {*a, *b, *c, *d, *e, *f, *g, *h};
    for (int i = 0; i < 8 && first + i < n_trees; ++i) {
      const int output = leaf_width == width ? 0 : outputs[first + i];
      for (int k = 0; k < leaf_width; ++k) sums[output + k] += values[leaves[i] * leaf_width + k];
    }
  }
  std::copy_n(sums.begin(), width, y);
}

// Forms made of others.

template <int n>
void on_columns(Step step, const int* columns, const double* x, double* y) {
  Buffer<n> chosen;
  for (int i = 0; i < n; ++i) chosen[i] = x[columns[i]];
  step(chosen, y);
}

enum class Vote { by_score, by_class, by_sign, by_log };

inline void cast_votes(Vote vote, int n, double* y) {
  if (vote == Vote::by_log) {
    const double other = std::log1p(-std::clamp(y[0], 1e-4, 1 - 1e-4));
    double total = 0;
    for (int i = 0; i < n; ++i) total += y[i] = std::log(std::clamp(y[i], 1e-4, 1 - 1e-4));
    for (int i = 0; i < n; ++i) y[i] -= n == 1 ? other : total / n;
  } else if (vote != Vote::by_score && n == 1) {
    y[0] = y[0] > 0.5 ? 1 : vote == Vote::by_sign ? -1 : 0;
  } else if (vote != Vote::by_score) {
    const auto best = std::max_element(y, y + n) - y;
    for (int i = 0; i < n; ++i) y[i] = i == best;
  }
}

template <int width>
void committee(int n, const Step* members, const double* weights, Vote vote, const double* x,
               double* y) {
  Buffer<width> votes;
  std::fill_n(y, width, 0.0);
  for (int member = 0; member < n; ++member) {
    members[member](x, votes);
    cast_votes(vote, width, votes);
    for (int k = 0; k < width; ++k) y[k] += weights[member] * votes[k];
  }
}

inline void middle_mean(int n, int reach, const double* weights, double half, const double* x,
                        double* y) {
  std::vector<std::pair<std::int64_t, int>> sorted;
  for (int i = 0; i < n; ++i) sorted.emplace_back(ordered(std::isnan(x[i]) ? missing : x[i]), i);
  std::sort(sorted.begin(), sorted.end());
  int median = 0;
  for (double total = 0; median < n - 1 && !((total += weights[sorted[median].second]) > half);)
    ++median;
  const int first = std::max(median - reach, 0), last = std::min(median + reach, n - 1);
  y[0] = 0;
  for (int i = first; i <= last; ++i) y[0] += x[sorted[i].second];
  y[0] /= last - first + 1;
}

// Plain forms.

inline void add_products(int n, int width, const double* weights, const double* x, double* y) {
  for (int i = 0; i < n; ++i) {
    const double value = x[i];
    for (int k = 0; k < width; ++k) y[k] += value * weights[i * width + k];
  }
}

inline void affine(int n, int width, const double* weights, const double* biases, const double* x,
                   double* y) {
  std::copy_n(biases, width, y);
  add_products(n, width, weights, x, y);
}

inline void elementwise(int n, const int* sources, const double* factors, const double* offsets,
                        const double* x, double* y) {
  for (int i = 0; i < n; ++i) y[i] = times(x[sources[i]], factors[i]) + offsets[i];
}

inline void prepare(int n, const int* sources, const int* roles, const double* centres,
                    const double* factors, const double* lows, const double* highs,
                    const double* x, double* y) {
  for (int i = 0; i < n; ++i) {
    const double value = x[sources[i]];
    const double finite = value == infinity ? highs[i] : value == -infinity ? lows[i] : value;
    const double number = (finite - centres[i]) * factors[i];
    if (roles[i] == 0) y[i] = std::isnan(number) ? 0 : std::clamp(number, -1e9, 1e9);
    else y[i] = roles[i] == 1 ? std::isnan(value) : value == centres[i];
  }
}

inline void products(int n, int n_factors, const int* factors, const double* x, double* y) {
  for (int i = 0; i < n; ++i) {
    y[i] = 1;
    for (int k = i * n_factors; k < (i + 1) * n_factors; ++k)
      if (factors[k] >= 0) y[i] *= x[factors[k]];
  }
}

inline void piecewise(int n, const int* sources, const int* starts, const double* knots,
                      const double* values, const double* if_missing, const int* extends,
                      const double* x, double* y) {
  for (int i = 0; i < n; ++i) {
    const double value = x[sources[i]];
    const auto k = std::upper_bound(knots + starts[i] + 1, knots + starts[i + 1] - 1, value) - knots;
    double along = (value - knots[k - 1]) / (knots[k] - knots[k - 1]);
    if (!extends[i]) along = std::clamp(along, 0.0, 1.0);
    const double found = values[k - 1] + times(along, values[k] - values[k - 1]);
    y[i] = std::isnan(value) ? if_missing[i] : found;
  }
}

template <int n>
void first_box(const int* has_categories, const Span* categories, int n_boxes, const int* starts,
               const int* columns, const double* lowers, const double* uppers,
               const int* keeps_missing, const double* scores, const double* x, double* y) {
  Buffer<n> values;
  for (int i = 0; i < n; ++i) values[i] = has_categories[i] ? categories[i].find(x[i]) : x[i];
  int box = 0;
  for (; box < n_boxes; ++box) {
    int cut = starts[box];
    for (; cut < starts[box + 1]; ++cut) {
      const double value = values[columns[cut]];
      if (std::isnan(value) ? !keeps_missing[cut] : value <= lowers[cut] || value > uppers[cut]) break;
    }
    if (cut == starts[box + 1]) break;
  }
  y[0] = scores[box];
}

// Forms that keep points.

template <int n>
void kernel_sum(int n_points, int width, int degree, double offset, const double* scales,
                const double* points, const double* coefficients, const double* intercepts,
                const double* x, double* y) {
  Buffer<n> z;
  for (int i = 0; i < n; ++i) z[i] = x[i] * scales[i];
  std::fill_n(y, width, 0.0);
  for (int j = 0; j < n_points; ++j, points += n) {
    double total = 0;
    for (int i = 0; i < n; ++i)
      total += degree ? z[i] * points[i] : (z[i] - points[i]) * (z[i] - points[i]);
    const double value = degree ? std::pow(total + offset, degree) : std::exp(-std::min(total, 40.0));
    for (int k = 0; k < width; ++k) y[k] += value * coefficients[j * width + k];
  }
  for (int k = 0; k < width; ++k) y[k] += intercepts[k];
}

// In float32 and fused, as in training: this decides which of two points is nearer.
template <int n>
std::vector<float> squared_distances(int n_points, const double* points, const double* x) {
  std::vector<float> totals(n_points);
  for (int i = 0; i < n; ++i) {
    const float coordinate = float(std::fmin(std::fmax(x[i], -1e15), 1e15));
    for (int j = 0; j < n_points; ++j) {
      const float gap = coordinate - float(points[j * n + i]);
      totals[j] = std::fma(gap, gap, totals[j]);
    }
  }
  return totals;
}

template <int n>
void neighbours(int n_points, int width, int count, bool by_distance, const double* points,
                const double* weights, const double* sums, const double* x, double* y) {
  std::vector<std::pair<float, int>> near;
  for (float square : squared_distances<n>(n_points, points, x))
    near.emplace_back(square, int(near.size()));
  std::partial_sort(near.begin(), near.begin() + count, near.end());
  for (int k = 0; k < width; ++k) {
    double net = 0, gross = 0, variance = 0, with_signs = 0, without_signs = 0;
    for (int place = 0; place < count; ++place) {
      const auto [square, j] = near[place];
      const double factor =
          !by_distance ? 1 : near[0].first > 0 ? 1 / std::sqrt(double(square)) : square == 0;
      const double weight = factor * weights[j], term = factor * sums[j * width + k];
      net += weight, gross += std::abs(weight), variance += weight * weight;
      with_signs += term, without_signs += term * ((weights[j] > 0) - (weights[j] < 0));
    }
    const double plain = without_signs / gross;
    y[k] = gross > 0 ? plain + (with_signs - plain * net) / std::max(net, std::sqrt(variance)) : 0;
  }
}

template <int n>
void kernel_density(int n_points, int width, const double* points, const double* rates,
                    const double* norms, const double* sums, const double* x, double* y) {
  std::vector<float> exponents = squared_distances<n>(n_points, points, x);
  float least = std::numeric_limits<float>::max();
  for (int j = 0; j < n_points; ++j)
    least = std::min(least, exponents[j] = std::fma(exponents[j], float(rates[j]), float(norms[j])));
  std::fill_n(y, width, 0.0);
  for (int j = 0; j < n_points; ++j) {
    if (!(exponents[j] - least < 24)) continue;
    const double height = std::exp(double(least) - exponents[j]);
    for (int k = 0; k < width; ++k) y[k] += height * sums[j * width + k];
  }
}

template <int n>
void shares(const double* priors, const double* offsets, double floor, double sharpness,
            const double* x, double* y) {
  Buffer<n> margins;
  double total = 0;
  for (int i = 0; i < n; ++i) total += std::abs(x[i]);
  for (int i = 0; i < n; ++i) {
    const double share = std::max(x[i], 0.0) / (total > 0 ? total : 1);
    margins[i] = std::log(priors[i]) + offsets[i] + sharpness * std::log(share / priors[i] + floor);
  }
  if constexpr (n == 2) y[0] = margins[1] - margins[0];
  else std::copy_n(margins.data(), n, y);
}

// Layers.

inline void embed(int n_units, int n, const double* centres, const double* slopes, const double* x,
                  double* y) {
  std::copy_n(x, n, y);
  for (int i = 0; i < n_units * n; ++i) y[n + i] = (x[i % n] - centres[i]) * slopes[i];
}

inline void pool(int n, int size, bool keeps_largest, const int* sources, const double* x,
                 double* y) {
  for (int i = 0; i < n; ++i, sources += size) {
    double found = x[sources[0]];
    for (int k = 1; k < size; ++k)
      found = keeps_largest ? std::max(found, x[sources[k]]) : found + x[sources[k]];
    y[i] = keeps_largest ? found : found / size;
  }
}

inline void convolve(int height, int width, int rows, int columns, int channels, int n_filters,
                     const double* filters, const double* biases, const double* x, double* y) {
  for (int pixel = 0; pixel < height * width; ++pixel, y += n_filters) {
    std::copy_n(biases, n_filters, y);
    for (int tap = 0; tap < rows * columns; ++tap) {
      const int row = pixel / width + tap / columns - rows / 2;
      const int column = pixel % width + tap % columns - columns / 2;
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      const double* weights = filters + tap * channels * n_filters;
      add_products(channels, n_filters, weights, x + (row * width + column) * channels, y);
    }
  }
}

// A slot holds a particle's n numbers, and then n flags for those that are missing.
inline bool is_filled(int n, const double* slot) { return Span{slot + n, n}.holds(0); }

template <int width>
void particle_sum(int n_slots, int n, Step describe, double factor, const double* x, double* y) {
  Buffer<width> particle;
  std::fill_n(y, width, 0.0);
  for (int slot = 0; slot < n_slots; ++slot, x += 2 * n) {
    if (!is_filled(n, x)) continue;
    describe(x, particle);
    for (int k = 0; k < width; ++k) y[k] += particle[k];
  }
  for (int k = 0; k < width; ++k) y[k] *= factor;
}

template <int width>
void recurrent(int n_slots, int n, Step describe, const double* weights, const double* biases,
               const double* x, double* y) {
  Buffer<3 * width> particle, recalled;
  std::fill_n(y, width, 0.0);
  for (int slot = n_slots - 1; slot >= 0; --slot) {
    if (!is_filled(n, x + 2 * n * slot)) continue;
    describe(x + 2 * n * slot, particle);
    affine(width, 3 * width, weights, biases, y, recalled);
    for (int k = 0; k < width; ++k) {
      const double reset = logistic(particle[k] + recalled[k]);
      const double update = logistic(particle[width + k] + recalled[width + k]);
      const double fresh = std::tanh(particle[2 * width + k] + reset * recalled[2 * width + k]);
      y[k] = fresh + update * (y[k] - fresh);
    }
  }
}
