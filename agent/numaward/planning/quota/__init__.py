"""Kueue's quota: cohort trees, flavor assignment and admission."""
