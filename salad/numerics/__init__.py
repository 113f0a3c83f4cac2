"""Solvers, losses, trees and validation that the shot models, features and sub-models share."""
