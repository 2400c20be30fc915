// Exceptions through inlined frames, destructors and code without events, with the counts in exceptions.tsv.

// In a unit built without forerun: calls the function so many times, and catches what it throws.
void shield(void (*function)(), int times);

namespace geometry {
static volatile int cleaned;
struct Guard {
  void release() { cleaned = cleaned + 1; }
  __attribute__((always_inline)) ~Guard() { release(); }
};

template <typename T> T check(T value) {
  if (value % 2) throw value;
  return value;
}

inline int measure(int value) {
  Guard guard;
  return check(value);
}
} // namespace geometry

static void handle() {}
static void afterwards() {}
__attribute__((noinline)) static void fail() { geometry::check(1L); }

int main() {
  for (int i = 0; i < 1000; i++) {
    try {
      geometry::measure(i);
    } catch (int) {
      handle();
    }
  }
  shield(fail, 7);
  afterwards();
}
