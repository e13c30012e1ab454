# softmeans with CUDA. Without a GPU the same image computes on the CPU.
#
#   docker build -t softmeans .
#   docker run --rm --gpus all -v "$PWD:/data" -u "$(id -u):$(id -g)" softmeans fit table.csv -c 3
#
# For a driver of CUDA 12, or a card older than the T4, add: --build-arg EXTRA=cuda12

# The extra's wheels bring every CUDA library. NVIDIA's own base images would add only a demand
# for a driver as new as they are, which shuts out GeForce cards on drivers 535 and 550.
FROM python:3.15-slim
ARG EXTRA=cuda13

COPY . /opt/softmeans
RUN pip install --no-cache-dir "/opt/softmeans[${EXTRA},excel,images,plot]" \
    && useradd softmeans && install -d -m 1777 /cache /data

# The container runtime mounts the driver by these; Kubernetes puts it in /usr/local/nvidia.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER softmeans
WORKDIR /data
ENTRYPOINT ["/opt/softmeans/docker/entrypoint", "softmeans"]
CMD ["info"]
