"""What the adapters of LightGBM, XGBoost and CatBoost share."""
