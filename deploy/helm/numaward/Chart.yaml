apiVersion: v2
name: numaward
description: A node agent that explains CPU pinning, throttling and NUMA placement
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [numa, cpu, throttling, topology, monitoring]
