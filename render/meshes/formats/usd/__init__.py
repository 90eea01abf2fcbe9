"""Universal Scene Description: USD, USDA, USDC and USDZ."""
