"""Named URLs: one port that routes by `Host` to the services of every nursery of a home."""
