"""A model as one C++17 header. The ``.hpp`` files here are the fixed part of every header."""
