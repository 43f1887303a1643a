package hw_test

import (
	"fmt"
	"log"

	"github.com/allocsim/allocsim/hw"
)

func ExampleLoad() {
	profile, err := hw.Load("l4") // or the path of a TOML file
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v in pages of %v; times are %s\n", profile.Capacity, profile.PageSize, profile.TimeBasis(false))
	// Output: 21.51 GiB in pages of 2 MiB; times are assumed
}

func ExampleParse() {
	profile, err := hw.Parse("slow-memory.toml", []byte(`
base = "h200"

[memory]
capacity = "16GiB"
bandwidth = "2400 GB/s"
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(profile.Name, profile.Capacity, profile.TimeBasis(true), profile.PowerBasis())
	// Output: slow-memory 16 GiB assumed measured
}
