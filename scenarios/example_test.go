package scenarios_test

import (
	"context"
	"fmt"
	"log"

	"github.com/allocsim/allocsim/scenarios"
	"github.com/allocsim/allocsim/units"
)

func ExampleRun() {
	runs, err := scenarios.Run(context.Background(), "quickstart.toml", scenarios.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(runs[0].Trace, runs[0].Spec, units.Bytes(*runs[0].MinCapacityBytes))
	// Output: gpt2_train.default torch 13.07 GiB
}
