"""Rows that an English edge cannot read. A language model wrote and labelled these texts."""

import random

from leap_paper.datasets.labelled import Table

# Every fourth of Banking77's intents in sorted order, each with a German and a Spanish question.
_FOREIGN = {
    "Refund_not_showing_up": (
        "Der Händler hat mir das Geld erstattet, aber auf dem Konto sehe ich nichts.",
        "La tienda dice que hizo el reembolso, pero no aparece en mi cuenta.",
    ),
    "atm_support": (
        "An welchen Geldautomaten kann ich diese Karte benutzen?",
        "¿En qué cajeros puedo sacar dinero con esta tarjeta?",
    ),
    "beneficiary_not_allowed": (
        "Warum darf ich an diesen Empfänger nichts überweisen?",
        "Me dice que no se permite enviar dinero a este destinatario.",
    ),
    "card_arrival": (
        "Meine Karte ist nach zwei Wochen immer noch nicht angekommen.",
        "Todavía no me ha llegado la tarjeta que me enviaron.",
    ),
    "card_payment_fee_charged": (
        "Wieso kostet mich das Bezahlen mit der Karte eine Gebühr?",
        "Me cobraron una comisión por pagar con la tarjeta.",
    ),
    "cash_withdrawal_charge": (
        "Für das Abheben von Bargeld wurde mir etwas berechnet.",
        "¿Por qué me han cobrado por retirar efectivo?",
    ),
    "contactless_not_working": (
        "Das kontaktlose Bezahlen geht bei mir nicht mehr.",
        "No me funciona el pago sin contacto.",
    ),
    "declined_transfer": (
        "Meine Überweisung wurde abgelehnt. Was ist der Grund?",
        "Han rechazado mi transferencia y no sé por qué.",
    ),
    "exchange_charge": (
        "Was kostet es, Geld in eine andere Währung zu tauschen?",
        "¿Cuánto cobran por cambiar de moneda?",
    ),
    "failed_transfer": (
        "Die Überweisung ist schon wieder fehlgeschlagen.",
        "El envío de dinero falla cada vez que lo intento.",
    ),
    "getting_spare_card": (
        "Kann ich eine zweite Karte für meine Tochter bekommen?",
        "Quisiera una tarjeta adicional, por si acaso.",
    ),
    "order_physical_card": (
        "Wie bestelle ich eine echte Karte aus Plastik?",
        "¿Cómo pido una tarjeta física?",
    ),
    "pending_top_up": (
        "Meine Aufladung steht seit Stunden auf ausstehend.",
        "Mi recarga sigue pendiente desde ayer.",
    ),
    "request_refund": (
        "Ich möchte für diesen Einkauf mein Geld zurück.",
        "Quiero que me devuelvan el dinero de una compra.",
    ),
    "top_up_by_bank_transfer_charge": (
        "Kostet es etwas, das Konto per Überweisung aufzuladen?",
        "¿Hay comisión si recargo la cuenta por transferencia?",
    ),
    "top_up_limits": (
        "Wie viel darf ich höchstens auf einmal aufladen?",
        "¿Cuál es el máximo que puedo recargar?",
    ),
    "transfer_fee_charged": (
        "Bei meiner Überweisung wurde eine Gebühr abgezogen.",
        "Me han descontado una comisión por enviar dinero.",
    ),
    "unable_to_verify_identity": (
        "Die App erkennt meinen Ausweis nicht an.",
        "No consigo verificar mi identidad.",
    ),
    "virtual_card_not_working": (
        "Mit meiner virtuellen Karte kann ich nirgends bezahlen.",
        "Mi tarjeta virtual no sirve en ninguna tienda.",
    ),
    "wrong_exchange_rate_for_cash_withdrawal": (
        "Beim Abheben im Ausland stimmte der Wechselkurs nicht.",
        "Saqué efectivo en el extranjero y el tipo de cambio estaba mal.",
    ),
}
INTENTS = sorted(_FOREIGN)
_CHATTER = (
    "I hope that you are all well, and I am sorry for writing at such length.",
    "We moved house in the spring, and half of our things are still in boxes.",
    "My sister came to stay last week and brought both of her dogs along.",
    "The weather here has been dreadful, so the garden is in a sorry state.",
    "I meant to write sooner, but work has kept me busy until late most days.",
    "A neighbour told me about your company a couple of years ago.",
    "I tried to ring on Tuesday, but the train went into a tunnel.",
    "My son usually helps me with these things, but he is away at college.",
)
_CHATTER_WORDS = 300


def foreign() -> Table:
    return [{"text": text, "label": label} for label, own in _FOREIGN.items() for text in own]


def long(rows: Table) -> Table:
    """Each row's question, behind 300 words that have nothing to do with it."""

    def padded(text: str) -> str:
        generator, words = random.Random(text), list[str]()
        while len(words) < _CHATTER_WORDS:
            words += generator.choice(_CHATTER).split()
        return " ".join([*words, text])

    return [row | {"text": padded(row["text"])} for row in rows]
