package policies_test

import (
	"fmt"
	"log"

	"github.com/allocsim/allocsim/policies"
)

func ExampleParse() {
	spec, err := policies.Parse("buddy:auto_defrag=True,min_block_size=4096,enable_tracking=true")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(spec)
	fmt.Println("moves data:", spec.Traits().MovesData)
	// Output:
	// buddy:min_block_size=4KiB,auto_defrag=true
	// moves data: true
}
