//! Internal to atmostonce: trials of real processes.
