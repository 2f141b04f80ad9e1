apiVersion: v2
name: muster
description: A durable, distributed multi-agent runtime on NATS
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
