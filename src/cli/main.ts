#!/usr/bin/env node
console.log(`Usage: leasekit COMMAND [OPTIONS]

Commands: demo, run, holder, inspect, invalidate`);
