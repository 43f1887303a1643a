package trace

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkOpenSnapshot(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, err := Open("../scenarios/traces/gpt2_train.default.pickle.zst", Options{})
		require.NoError(b, err)
	}
}
