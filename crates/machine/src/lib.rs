//! What quorate's committed commands mean.
