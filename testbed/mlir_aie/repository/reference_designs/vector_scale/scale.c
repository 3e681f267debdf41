int kernel(int element) { return element * 3; }
