"""The third stage: from the survey to the overhead image.

DRF's two branches read the LiDAR's and the cameras' layers. From its features a small U-Net
predicts the land cover, by cross-entropy, which does not blur. The ControlNet reads the features
and the likeliest cover, and the UNet draws that. Attention runs in windows of 40 m, so the same
weights serve both views. The compact grid's cells are of 0.21 m because the training photos hold
little finer detail, and 256 pixels would cost 1.8 times the work.

The ground that the cameras saw is then laid over the image, without its lighting:

    markings  whatever is narrower than 1 m, from the newest images between 7 and 20 m and from the
              survey elsewhere; from dense LiDAR returns where no camera could read the ground
    surfaces  steps of brightness that are too small to be shadows
    hue       green and warmth, against those of the best seen ground
    tone      what the model draws for a plain road and a lawn, found once at the start
"""
