"""AMD's toolchain for Ryzen AI: two jobs, each of which builds with the vendor's tools and tests on its own NPU."""
