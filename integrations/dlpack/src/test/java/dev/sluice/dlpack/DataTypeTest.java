package dev.sluice.dlpack;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.sluice.weights.DType;
import java.lang.reflect.Field;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DataTypeTest {
  @Test
  void everyConstantHasATypeOfItsSize() throws IllegalAccessException {
    assertThat(DType.class.getFields()).isNotEmpty();
    for (Field field : DType.class.getFields()) {
      DType type = (DType) field.get(null);
      assertThat(DataType.of(type).bits() * type.blockElements())
          .as("%s", type)
          .isEqualTo(8 * type.blockBytes());
    }
  }

  @ParameterizedTest
  @CsvSource({
    "I16,2,0",
    "U64,8,1",
    "<f4,4,2",
    "BF16,2,4",
    "<c16,16,5",
    "|b1,1,6",
    "F8_E4M3,1,10",
    "F8_E4M3FNUZ,1,11",
    "F8_E5M2,1,12",
    "F8_E5M2FNUZ,1,13",
    "F8_E8M0,1,14"
  })
  void theCodesAreDlpacks(String name, int bytes, int code) {
    assertThat(DataType.of(new DType(name, 1, bytes))).isEqualTo(new DataType(code, 8 * bytes, 1));
  }

  @Test
  void whatDlpackCannotSayIsRefusedByName() {
    for (DType type :
        List.of(new DType("Q4_0", 32, 18), new DType(">f4", 1, 4), new DType("<U3", 1, 12))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DataType.of(type))
          .withMessageContaining(type.name());
    }
  }
}
