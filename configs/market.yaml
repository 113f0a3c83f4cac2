# `default`, blended with a price that is known when the forecast is made.
extends: default
market_blend: true
