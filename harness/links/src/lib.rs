//! Internal to atmostonce: protocol-aware proxies that inject faults.
