//! Made-up samples of realistic lengths, for testing a setup without data.
