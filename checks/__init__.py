"""Checks that need more than the test suite may assume: a package index, or a GPU."""
