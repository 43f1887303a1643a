package analysis_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allocsim/allocsim/analysis"
	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/trace"
)

func ExampleFit() {
	job, err := trace.Open("../scenarios/traces/llama_lora.default.pickle.zst", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	policy, err := policies.Parse("torch:expandable_segments:True")
	if err != nil {
		log.Fatal(err)
	}
	needs, _, err := analysis.Fit(context.Background(), analysis.FitQuestion{Config: sim.Config{Trace: job, Policy: policy}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(needs[0].Spec, "needs", needs[0].SafeCapacityBytes)
	// Output: torch:expandable_segments:True needs 5.33 GiB
}

func ExampleAdvise() {
	job, err := trace.Open("../scenarios/traces/llama_lora.wrapped-oom.pickle.zst", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := analysis.Advise(context.Background(), advice.Question{Config: sim.Config{Trace: job, Limit: 5788663808}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer.Verdict)
	for _, setting := range answer.Recommendations {
		fmt.Println(setting.Env)
	}
	// Output:
	// fragmented
	// PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:64
	// PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
}
