//! Each kind of tool, with real peers.
