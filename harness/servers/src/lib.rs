//! Internal to atmostonce: throw-away database servers.
