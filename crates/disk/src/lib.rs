//! quorate's only door to the file system.
