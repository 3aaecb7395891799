"""Discriminants and regressions whose margins are sums of terms."""
