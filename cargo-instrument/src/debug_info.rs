//! debug_info
