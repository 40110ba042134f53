"""Find a wheel's GPU code by reading its build headers and libraries, without running them."""
