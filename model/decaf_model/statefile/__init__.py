"""The state file: what the library reads, and how it is compiled and published."""
