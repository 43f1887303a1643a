//go:build unix

package main

// kvCache serves the hour that vLLM's own scheduler was timed on, with the same settings.
func (b *bench) kvCache() {
	var last usage
	m := sideBySide(5, func() float64 {
		last = b.execute(b.simulate, "kv", b.mooncake, "--release", "0.10", "--num-blocks", "28000", "--max-model-len", "131072",
			"--max-num-batched-tokens", "8192", "--max-num-seqs", "1024", "--step-ms", "20")
		return last.seconds
	})
	b.row("`kv` on the Mooncake hour, time", seconds(m[0]), "vLLM's scheduler: 183 s, as recorded", seconds(m[0]), "≤ 2 s", m[0] <= 2)
	b.resident("`kv` on the Mooncake hour, memory", last, 300)
}
