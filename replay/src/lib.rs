//! Replays a trace on threads.
