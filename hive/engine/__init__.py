"""Tiers that write drafts: llama.cpp in process, and endpoints."""
