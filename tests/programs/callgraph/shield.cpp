void shield(void (*function)(), int times) {
  while (times--) try {
      function();
    } catch (...) {
    }
}
