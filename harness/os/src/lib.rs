//! Internal to atmostonce: everything that is specific to Linux.
