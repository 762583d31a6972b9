# The image for cluster/kuberay.yaml. From the repository's root:
#   docker build -f cluster/Dockerfile -t YOUR_REGISTRY/mce:0.1.0 .
# torch's wheels bring their own CUDA libraries, so the nodes need only the driver.
FROM python:3.11-slim
# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/mce
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY mce mce
COPY cluster/install.sh cluster/
RUN UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 bash cluster/install.sh /opt/mce-env .
ENV PATH=/opt/mce-env/bin:$PATH
# KubeRay starts Ray in a login shell, which sets PATH anew.
RUN echo 'PATH=/opt/mce-env/bin:$PATH' > /etc/profile.d/mce.sh
COPY studies studies
# GKE mounts the driver under /usr/local/nvidia, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Otherwise torch compiles some GPU kernels as it runs, and this image has no compiler.
ENV TORCH_DISABLE_NATIVE_JIT=1
ENV RAY_USAGE_STATS_ENABLED=0
