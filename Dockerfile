FROM python:3.11-slim
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY paywarden paywarden
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --system --create-home paywarden
USER paywarden
WORKDIR /home/paywarden
EXPOSE 8000
ENTRYPOINT ["paywarden"]
CMD ["api", "--host", "0.0.0.0"]
