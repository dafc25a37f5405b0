import numpy as np

from sigray.imaging import ConnectedComponents


def test_components_sum_and_scatter_values_in_any_memory_layout():
    ink = np.array([[1, 0, 0, 4], [0, 2, 0, 8]], np.float32)
    for image in ink, ink.T, ink[:, ::-1]:
        components = ConnectedComponents(image > 0)
        values = components.gather_values(image)
        assert sorted(components.sum_by_component(values)) == [0, 3, 12]
        assert np.array_equal(components.scatter_values(values), image)
