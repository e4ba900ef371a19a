def run(item, condition, trial):
    return {"score": float(item["gain"]) * (condition["arm"] == "treated")}
