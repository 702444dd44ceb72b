"""The fast path. It wraps our agents from outside, and no model or loss knows of it."""
