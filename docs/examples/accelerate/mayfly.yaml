# On Google Cloud, add an image that has accelerate. The local cloud uses the python on your PATH.
name: Classifying points with Accelerate
gpu: H100:1
timeout: 1h
workdir: .
run: python classify.py --checkpoints "$MAYFLY_CHECKPOINT_DIR" --resume "$MAYFLY_RESUME_FROM" --out "$MAYFLY_OUTPUT_DIR"
