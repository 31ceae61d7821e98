//! Internal to atmostonce: points, faults, plans, traces, checks and the explorer.
