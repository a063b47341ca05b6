import { testRandomSets } from "../lab/policy/semantics.ts";
import { useShopFixture } from "../lab/policy/shop.ts";

testRandomSets(useShopFixture(), { from: 1, to: 200 });
