#!/bin/sh
# Caps an agent, then takes one signed request from admission to the ledger, in a throwaway home.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export MESH_HOME="$scratch/home"

mesh allowance set '$10.00' --per-1k-tokens '$0.0015'
mesh request self 'Summarise the case law' --ceiling '$2' --deadline 2h > request.json
mesh frame request.json
mesh admit request.json > accept.json
mesh reply - 'Here it is' --tokens 123457 < request.json > result.json
mesh frame result.json
echo
mesh allowance status
echo
mesh ledger show
