//! Internal to atmostonce: terminal, JSON, JUnit and HTML reports.
