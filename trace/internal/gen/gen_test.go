package gen

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/trace/model"
)

func generate(t *testing.T, spec string) *model.Trace {
	t.Helper()
	generated, err := Generate(spec)
	require.NoError(t, err)
	return generated
}

func eventsOf(t *testing.T, generated *model.Trace) iter.Seq2[*model.Event, *model.Work] {
	return func(yield func(*model.Event, *model.Work) bool) {
		for batch, err := range generated.Batches() {
			require.NoError(t, err)
			for i := range batch.Events {
				if e := &batch.Events[i]; !yield(e, batch.WorkOf(e)) {
					return
				}
			}
		}
	}
}

func digest(t *testing.T, spec string) string {
	hash := sha256.New()
	for e, work := range eventsOf(t, generate(t, spec)) {
		fmt.Fprintln(hash, int64(e.Time), uint8(e.Op), e.Slot, int64(e.Size))
		if work != nil {
			fmt.Fprintln(hash, work.Name, uint8(work.Kind), work.Operations, int64(work.Bytes), work.Buffers)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}

// Stored results are keyed by a SPEC's hash. If one of these must change, raise revision.
func TestEventsAreTheSameOnEveryPlatform(t *testing.T) {
	for spec, want := range map[string]string{
		"churn": "32ccc1c8d66c",
		"churn:sizes=log-normal,lifetimes=pareto,max_size=64GiB": "eaf7bc90fdbf",
		"training":    "6985a90afe25",
		"kv-cache":    "036d212f06a5",
		"adversarial": "d9457b9bb7aa",
		"convnet":     "f840ae033a63",
	} {
		assert.Equal(t, want, digest(t, spec), spec)
	}
}

// small has a short SPEC of each generator, and another value for each of its options.
var small = map[string]struct{ base, others string }{
	"churn": {"live=20", "live=30,events=300,min_size=1KiB,max_size=1MiB,kernel_every=0"},
	"training": {
		"steps=2,layers=2",
		"steps=3,layers=1,hidden=128,vocabulary=9,batch=2,min_seq=1000,max_seq=200,pad_to=64,checkpoint=true",
	},
	"kv-cache": {
		"requests=8,max_output=64",
		"requests=3,arrival_rate=9,max_batch=1,min_prompt=900,max_prompt=40,min_output=60,max_output=20," +
			"token_size=1KiB,block_tokens=4,reserve=0,weights=1MiB",
	},
	"adversarial": {"live=2MiB", "live=4MiB,min_size=8KiB,max_size=64KiB"},
	"convnet":     {"inferences=1", "layers=[conv3-8 dw3 add1 pool2],side=32,channels=1,batch=2,element_size=2,inferences=2"},
}

// variants returns SPECs that differ from a generator's small one in one option each, by option.
func variants(t *testing.T, info Generator) map[string][]string {
	_, settings, err := options.ParseSpec(":seed=2," + small[info.Name].others)
	require.NoError(t, err)
	for _, f := range info.Options() {
		for _, choice := range f.Choices {
			if choice != f.Text {
				settings = append(settings, options.Setting{Key: f.Key, Value: choice})
			}
		}
	}
	specs := map[string][]string{}
	for _, s := range settings {
		specs[s.Key] = append(specs[s.Key], fmt.Sprintf("%s:%s,%s=%s", info.Name, small[info.Name].base, s.Key, s.Value))
	}
	return specs
}

func TestEveryOptionChangesTheEventsAndTheHash(t *testing.T) {
	for _, info := range All {
		base, specs := info.Name+":"+small[info.Name].base, variants(t, info)
		seen := []string{digest(t, base), generate(t, base).Hash}
		for _, f := range info.Options() {
			assert.NotEmpty(t, f.Help)
			assert.NotEmpty(t, specs[f.Key], "%s has no test of %s", info.Name, f.Key)
			for _, spec := range specs[f.Key] {
				for _, id := range []string{digest(t, spec), generate(t, spec).Hash} {
					assert.NotContains(t, seen, id, spec)
					seen = append(seen, id)
				}
			}
		}
	}
}

func TestEveryTraceComputesSyncsAndFreesAll(t *testing.T) {
	for _, info := range All {
		for _, specs := range variants(t, info) {
			for _, spec := range slices.DeleteFunc(specs, func(s string) bool { return s == "churn:live=20,kernel_every=0" }) {
				counts := map[model.Op]int{}
				for e, work := range eventsOf(t, generate(t, spec)) {
					if counts[e.Op]++; e.Op == model.Compute {
						require.True(t, work.Name != "" && work.Bytes > 0 && len(work.Buffers) > 0, "%s: %+v", spec, work)
					}
				}
				assert.Positive(t, min(counts[model.Compute], counts[model.Sync], counts[model.Phase]), spec)
				assert.Equal(t, counts[model.Alloc]+counts[model.Reserve], counts[model.Free]+counts[model.Release], spec)
			}
		}
	}
}

func TestOneTraceHasOneNameAndHash(t *testing.T) {
	a, b := generate(t, "churn: max_size=1048576, live=10, seed=1"), generate(t, "churn:live=10,max_size=1MiB")
	assert.Equal(t, "churn:live=10,max_size=1MiB", a.Name)
	assert.Equal(t, b.Header, a.Header)
	assert.Equal(t, new(int64(1)), a.Seed)
}

func TestAnEndlessTraceStopsWithItsReader(t *testing.T) {
	for _, spec := range []string{
		"churn:events=100000000000", "training:steps=100000000", "kv-cache:requests=1000000000", "convnet:inferences=100000000",
	} {
		parsed, err := Parse(spec)
		require.NoError(t, err)
		batches := 0
		parsed.source()(func(*model.Batch, error) bool { batches++; return batches < 3 })
		assert.Equal(t, 3, batches, spec)
	}
}

var badSpecs = map[string]string{
	"chrun":               `did you mean "churn"?`,
	"churn:lives=3":       `did you mean "live"?`,
	"churn:live=0":        "below the minimum",
	"churn:min_size=1GiB": "min_size, 1 GiB, is above max_size",
	"churn:events=100":    "at least 2000 events",
	"churn:sizes=powers-of-two,min_size=5,max_size=7": "no power of two",
	"training:min_seq=2000":                           "is above max_seq",
	"training:max_seq=1048576":                        "a tensor would have over",
	"kv-cache:max_output=1":                           "is above max_output",
	"kv-cache:block_tokens=1,max_prompt=1000000":      "could be alive",
	"adversarial:live=10000":                          "live is a size",
	"adversarial:min_size=3000":                       "powers of two",
	"adversarial:min_size=1":                          "would be alive",
	"convnet:layers=":                                 "from 1 to",
	"convnet:layers=dw3 conv3":                        `layer 2, "conv3": write convK-CHANNELS`,
	"convnet:layers=dw3 add2":                         "only 1 layers come before it",
	"convnet:layers=conv1-8 add1":                     "224x224x3 and 224x224x8",
	"convnet:side=16384,layers=conv1-999999 fc-999":   "too large",
}

func TestBadSpecsAreRefusedWithTheCause(t *testing.T) {
	for spec, want := range badSpecs {
		_, err := Parse(spec)
		assert.ErrorContains(t, err, want, spec)
	}
}

// FuzzSpec checks that whatever is accepted starts a valid trace.
func FuzzSpec(f *testing.F) {
	for spec := range badSpecs {
		f.Add(spec)
	}
	for name, s := range small {
		f.Add(name + ":" + s.others)
	}
	f.Add("training:layers=1024,hidden=65536,batch=4096,max_seq=1024,vocabulary=1048576")
	f.Add("kv-cache:growth=copy,token_size=16MiB,weights=1TiB,min_prompt=1048576,max_prompt=1048576,reserve=256")
	f.Fuzz(func(t *testing.T, spec string) {
		parsed, err := Parse(spec)
		if err != nil {
			return
		}
		again, err := Parse(parsed.String())
		require.NoError(t, err)
		require.Equal(t, parsed.hash(), again.hash())
		_, err = model.New(&model.Header{}, func(yield func(*model.Batch, error) bool) {
			batches := 0
			parsed.source()(func(b *model.Batch, _ error) bool { batches++; return yield(b, nil) && batches < 8 })
		})
		require.NoError(t, err)
	})
}

func BenchmarkChurn(b *testing.B) {
	const events = 1_000_000
	parsed, err := Parse(fmt.Sprint("churn:live=10000,events=", events))
	require.NoError(b, err)
	for b.Loop() {
		parsed.source()(func(*model.Batch, error) bool { return true })
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/events, "ns/event")
}
