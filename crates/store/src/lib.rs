//! Records, acceptances, caches and content hashes.
