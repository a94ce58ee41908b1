# docker compose -f compose.yaml -f compose.gpu.yaml up --build
services:
  encoder:
    image: alleyfix:encoder-gpu
    build: { context: .., dockerfile: deploy/Dockerfile, target: encoder-gpu }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
